# What the official conformance suite expects a server to offer. The type `scripted` is scripted_plugin.py.
tools:
  test_simple_text: &text
    type: scripted
    description: Returns text.
    content: [{type: text, text: This is a simple text response for testing.}]
  test_image_content:
    type: scripted
    description: Returns an image.
    content:
      - &image
        type: image
        mimeType: image/png
        data: &png iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGNQSDgAAAHkAUGcFuGgAAAAAElFTkSuQmCC
  test_audio_content:
    type: scripted
    description: Returns a sound.
    content: [{type: audio, mimeType: audio/wav, data: "UklGRiYAAABXQVZFZm10IBAAAAABAAEAQB8AAEAfAAABAAgAZGF0YQIAAACAgA=="}]
  test_embedded_resource:
    type: scripted
    description: Returns a resource.
    content:
      - &embedded {type: resource, resource: {uri: "test://embedded", mimeType: text/plain, text: Embedded.}}
  test_multiple_content_types:
    type: scripted
    description: Returns three types of content.
    content: [{type: text, text: Three blocks.}, *image, *embedded]
  test_error_handling: {type: scripted, description: Always fails., error: This tool always fails.}
  test_tool_with_progress: {<<: *text, description: Reports progress., progress: [0, 50, 100]}
  test_tool_with_logging: &logging {<<: *text, description: Sends log messages., logs: [Started, Working, Done]}
  test_logging_tool: *logging
  test_header_parameter:
    type: scripted
    description: Has a parameter that a header repeats.
    parameters: [{name: region, type: string, description: Any text., header: Region}]
    content: [{type: text, text: $region}]
  test_trigger_tool_change: {<<: *text, description: Adds a tool., adds: {kind: tool, <<: *text}}
  test_trigger_prompt_change: {<<: *text, description: Adds a prompt., adds: {kind: prompt, <<: *text}}

  test_sampling:
    type: scripted
    description: Asks the client's model.
    parameters: [{name: prompt, type: string, description: What to ask.}]
    rounds:
      - reply:
          method: sampling/createMessage
          params: {messages: [{role: user, content: {type: text, text: $prompt}}], maxTokens: 100}
  test_elicitation:
    type: scripted
    description: Asks who the user is.
    parameters: [{name: message, type: string, description: What to show.}]
    rounds:
      - user:
          method: elicitation/create
          params:
            message: $message
            requestedSchema:
              type: object
              properties: {username: {type: string}, email: {type: string}}
              required: [username, email]
  test_elicitation_sep1034_defaults:
    type: scripted
    description: Asks with a default of each type.
    rounds:
      - profile:
          method: elicitation/create
          params:
            message: Check your profile.
            requestedSchema:
              type: object
              properties:
                name: {type: string, default: John Doe}
                age: {type: integer, default: 30}
                score: {type: number, default: 95.5}
                status: {type: string, enum: [active, inactive, pending], default: active}
                verified: {type: boolean, default: true}
  test_elicitation_sep1330_enums:
    type: scripted
    description: Asks with each form of enumeration.
    rounds:
      - choices:
          method: elicitation/create
          params:
            message: Choose.
            requestedSchema:
              type: object
              properties:
                untitledSingle: &untitled {type: string, enum: [option1, option2, option3]}
                titledSingle:
                  type: string
                  oneOf: &titled [{const: value1, title: One}, {const: value2, title: Two}]
                legacyEnum: {type: string, enum: [opt1, opt2], enumNames: [One, Two]}
                untitledMulti: {type: array, items: *untitled}
                titledMulti: {type: array, items: {anyOf: *titled}}

  test_input_required_result_elicitation: &asks_name
    type: scripted
    description: Asks for a name.
    rounds:
      - user_name: &name
          method: elicitation/create
          params:
            message: What is your name?
            requestedSchema: {type: object, properties: {name: {type: string}}, required: [name]}
  test_streaming_elicitation: *asks_name
  test_input_required_result_sampling: &asks_model
    type: scripted
    description: Asks the client's model for a capital.
    rounds:
      - capital_question: &capital
          method: sampling/createMessage
          params:
            messages: [{role: user, content: {type: text, text: "What is the capital of France?"}}]
            maxTokens: 100
  test_missing_capability: *asks_model
  test_input_required_result_list_roots:
    type: scripted
    description: Asks for the client's roots.
    rounds: [{client_roots: &roots {method: roots/list}}]
  test_input_required_result_request_state: &confirms
    type: scripted
    description: Runs once the user has accepted.
    confirm: {message: "Go on?"}
    content: [{type: text, text: state-ok}]
  test_input_required_result_tampered_state: *confirms
  test_input_required_result_multiple_inputs:
    type: scripted
    description: Asks three things at once.
    rounds: [{user_name: *name, greeting: *capital, client_roots: *roots}]
  test_input_required_result_multi_round:
    type: scripted
    description: Asks two things in turn.
    rounds:
      - step1: *name
      - step2:
          method: elicitation/create
          params:
            message: What is your favourite colour?
            requestedSchema: {type: object, properties: {color: {type: string}}, required: [color]}
  test_input_required_result_capabilities:
    type: scripted
    description: Asks only what the client can answer.
    rounds: [{user_name: {<<: *name, ifDeclared: elicitation}, greeting: {<<: *capital, ifDeclared: sampling}}]

  json_schema_2020_12_tool:
    <<: *text
    description: Has a schema with the keywords of JSON Schema 2020-12.
    inputSchema:
      $schema: https://json-schema.org/draft/2020-12/schema
      type: object
      $defs:
        address: {$anchor: addressDef, type: object, properties: {street: {type: string}, city: {type: string}}}
      properties:
        name: {type: string}
        address: {$ref: "#/$defs/address"}
        contactMethod: {type: string, enum: [phone, email]}
        phone: {type: string}
        email: {type: string}
      allOf: [{anyOf: [{required: [phone]}, {required: [email]}]}]
      if: {properties: {contactMethod: {const: phone}}, required: [contactMethod]}
      then: {required: [phone]}
      else: {required: [email]}
      additionalProperties: false

prompts:
  test_simple_prompt: {description: Has no arguments., messages: [{content: A simple prompt.}]}
  test_prompt_with_arguments:
    description: Repeats its arguments.
    arguments: [{name: arg1, description: The first.}, {name: arg2, description: The second.}]
    messages: [{content: "arg1='{{.arg1}}', arg2='{{.arg2}}'"}]
  test_prompt_with_embedded_resource:
    type: scripted
    description: Embeds a resource.
    parameters: [{name: resourceUri, type: string, description: Its address.}]
    content: [{type: resource, resource: {uri: $resourceUri, mimeType: text/plain, text: Embedded.}}]
  test_prompt_with_image: {type: scripted, description: Holds an image., content: [*image]}
  test_input_required_result_prompt:
    type: scripted
    description: Asks for context first.
    rounds:
      - user_context:
          method: elicitation/create
          params:
            message: What is this about?
            requestedSchema: {type: object, properties: {context: {type: string}}, required: [context]}

resources:
  static-text: {type: text, uri: "test://static-text", description: Text., text: Some text.}
  static-binary: {type: scripted, uri: "test://static-binary", description: An image., mimeType: image/png, blob: *png}
  watched: {type: text, uri: "test://watched-resource", description: Can be subscribed to., text: Watched.}

resourceTemplates:
  data:
    type: scripted
    uriTemplate: "test://template/{id}/data"
    description: Repeats its id.
    mimeType: application/json
    text: '{"id": "$id"}'
