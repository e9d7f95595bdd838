"""The `/embeddings` API on loopback, over a real model: all-MiniLM-L6-v2 (Apache-2.0), in ONNX form.

The model is downloaded from Hugging Face on first use.
"""

import functools
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
DIMENSION = 384
MOST_TOKENS = 512
API_KEY = "sk-canary-of-the-model"


@functools.cache
def _model():
    import onnxruntime
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
    tokenizer.padding, tokenizer.truncation = None, None
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return tokenizer.compile(), onnxruntime.InferenceSession(
        hf_hub_download(REPOSITORY, "onnx/model.onnx"), options
    )


def vector_of(text):
    tokenizer, session = _model()
    tokens = tokenizer.encode(text)
    given = {
        "input_ids": tokens.ids,
        "attention_mask": tokens.attention_mask,
        "token_type_ids": tokens.type_ids,
    }
    mean = session.run(None, {name: [list(map(int, values))] for name, values in given.items()})[0][0].mean(
        axis=0
    )
    return (mean / (mean @ mean) ** 0.5).tolist()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.texts += asked["input"]
        key = self.headers.get("Authorization", "")
        if self.path != "/v1/embeddings" or key != f"Bearer {API_KEY}":
            status, reply = 401, {"error": {"message": f"Incorrect API key provided: {key}"}}
        elif self.server.answer:
            status, reply = self.server.answer
        elif self.server.busy_for:
            self.server.busy_for -= 1
            status, reply = 429, {}
        elif (tokens := max(len(_model()[0].encode(text).ids) for text in asked["input"])) > MOST_TOKENS:
            # As llama.cpp does.
            status, reply = 500, {"error": {"message": f"input ({tokens} tokens) is too large to process."}}
        else:
            data = [{"index": at, "embedding": vector_of(text)} for at, text in enumerate(asked["input"])]
            # The API promises indexes, and no order.
            status, reply = 200, {"object": "list", "data": data[::-1]}
        self.send_response(status)
        self.send_header("Retry-After", "0")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def log_message(self, *_):
        pass


class EmbeddingServer(ThreadingHTTPServer):
    """`texts` are all that it was sent. Set `answer` to a status and a body to make it misbehave.

    It answers 429 to the next `busy_for` requests.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.texts, self.answer, self.busy_for = [], None, 0

    def __enter__(self):
        _model()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def fields(self, **changes):
        address = f"http://127.0.0.1:{self.server_port}/v1"
        return {
            "type": "openai",
            "baseUrl": address,
            "model": "all-MiniLM-L6-v2",
            "apiKey": API_KEY,
        } | changes

    def document(self, name="minilm", **changes):
        return {"kind": "embeddingModel", "name": name} | self.fields(**changes)
