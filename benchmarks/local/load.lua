-- Posts the request given after `--`, and ends with one line of JSON.
local threads = {}

function setup(thread)
  table.insert(threads, thread)
end

function init(args)
  failed = 0
  wrk.method, wrk.body = "POST", args[1]
  wrk.headers["Content-Type"] = "application/json"
end

function response(status, _, body)
  if status ~= 200 or not body:sub(1, 60):find('"result"', 1, true) or body:sub(-40):find("isError", 1, true) then
    failed = failed + 1
  end
end

function done(summary, latency)
  local errors = summary.errors
  local failures = threads[1]:get("failed") + errors.connect + errors.read + errors.write + errors.timeout
  print(string.format('{"calls": %d, "seconds": %f, "failed": %d, "p50": %f, "p99": %f}', summary.requests,
    summary.duration / 1e6, failures, latency:percentile(50) / 1e3, latency:percentile(99) / 1e3))
end
