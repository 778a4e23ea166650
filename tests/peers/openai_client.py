"""The official OpenAI client, set up by its own environment variables. Prints what it got as JSON."""

import json
import sys

import openai

client = openai.OpenAI(default_headers={"X-Session-Id": "sdk-run"})
model = client.models.list().data[0].id
messages = [{"role": "user", "content": sys.argv[1]}]

whole = client.chat.completions.create(model=model, messages=messages)
stream = client.chat.completions.create(model=model, messages=messages, stream=True)
# A chunk with usage alone has no choices, and would end this with an IndexError.
streamed = "".join(chunk.choices[0].delta.content or "" for chunk in stream)
try:
    client.chat.completions.create(model=model, messages=messages)
    refusal = None
except openai.RateLimitError as error:
    refusal = error.code

said = {"whole": whole.choices[0].message.content, "streamed": streamed, "refusal": refusal}
print(json.dumps({"said": said, "request_id": whole._request_id}))
