"""PSI over a transport of your own, in chunks: here, a pipe between two processes.

    python examples/psi_transport.py

Anything that carries byte strings whole and in order will do, such as HTTPS calls, gRPC or a
message queue. Between machines it must be encrypted and authenticated: `psi` adds neither.
"""

import multiprocessing

import psi

LARGEST_MESSAGE = 2**20  # above any chunk of the default size


def serve(pipe):
    server = psi.Server([f"card-{number}" for number in range(8000)], max_partner_ids=100_000)
    pipe.send_bytes(server.setup())
    session = server.accept(pipe.recv_bytes(LARGEST_MESSAGE))
    while session.expects_request:
        for answer in session.answer(pipe.recv_bytes(LARGEST_MESSAGE)):
            pipe.send_bytes(answer)
    for tags in session.tags():
        pipe.send_bytes(tags)
    shared = server.finish(pipe.recv_bytes(server.share_size))
    print(f"server: {len(shared):,} shared IDs, the first {shared[0]}")


def ask(pipe):
    client = psi.Client([f"card-{number}" for number in range(3000, 9000)], chunk_size=2000)
    pipe.send_bytes(client.hello(pipe.recv_bytes(LARGEST_MESSAGE)))
    # One chunk at a time needs no buffer. Send from a second thread to keep both sides busy.
    for request in client.requests():
        pipe.send_bytes(request)
        client.take_answer(pipe.recv_bytes(LARGEST_MESSAGE))
    while client.expects_tags:
        client.take_tags(pipe.recv_bytes(LARGEST_MESSAGE))
    print(f"client: {client.shared_count():,} shared IDs")
    pipe.send_bytes(client.share())  # leave this out, and only the client learns the result


if __name__ == "__main__":
    near, far = multiprocessing.Pipe()
    partner = multiprocessing.Process(target=serve, args=(far,), daemon=True)
    partner.start()
    far.close()
    ask(near)
    partner.join()
