"""The HTTP server, and the wire formats that it speaks. `commands/serve.py` starts it, and `app.py` puts it together.

A POST goes through these files, in this order:

1. `gate.py` checks the API key, the body's size and the room in the queue.
2. A route in `predict_routes.py` or `perspective.py` parses the body into posts.
3. `service.py` checks the limits on those posts, and hands them to the queue.
4. `batch_queue.py` runs the model on the posts of several requests at once.
5. `decisions.py` counts and logs the answers, and the route returns them in its own format.

Any step may raise a `Refusal`. Neither a post's text nor the API key may ever reach a log, and nothing here may import
torch, since the Docker image serves an ONNX graph without it.
"""
