"""Pykka 4.5.0 never answers a `stop` that races with another. Stock Python, with one placed delay.

`ActorRef.ask` sees that the actor is alive, and then puts its message in the inbox. If the actor stops and empties its
inbox in between, nobody replies.
"""

import threading
import time

import pykka


class Idle(pykka.ThreadingActor):
    pass


actor, answers, has_looked = Idle.start(), [], threading.Event()
put = actor.actor_inbox.put


def slow_put(envelope):
    if threading.current_thread().name == "slow":
        has_looked.set()
        time.sleep(0.2)
    put(envelope)


actor.actor_inbox.put = slow_put
slow = threading.Thread(target=lambda: answers.append(actor.stop()), name="slow", daemon=True)
slow.start()
has_looked.wait()
actor.stop()
slow.join(2)
assert answers, "the second stop() still waits, although the actor is dead"
