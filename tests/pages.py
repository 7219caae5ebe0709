"""Programs whose pages the browser's tests open, one for each kind of finding."""

THREAD_RACE = """
import threading
class Account:
    balance = 0
    def deposit(self, amount):
        for _ in range(20):
            with lock:
                pass
        old = self.balance
        self.balance = add(old, amount)
def add(old, amount):
    return old + amount
lock, account = threading.Lock(), Account()
both = [threading.Thread(target=account.deposit, args=[5], name=name) for name in ("teller", "cash machine")]
[each.start() for each in both]
[each.join() for each in both]
assert account.balance == 10
"""

DEADLOCK = """
import threading
class Account:
    def __init__(self):
        self.lock, self.balance = threading.Lock(), 10
def transfer(source, target):
    with source.lock:
        with target.lock:
            source.balance -= 1
            target.balance += 1
a, b = Account(), Account()
both = [threading.Thread(target=transfer, args=pair) for pair in ((a, b), (b, a))]
[each.start() for each in both]
[each.join() for each in both]
"""

PROCESS_RACE = """
import multiprocessing, pathlib
counter = pathlib.Path("counter.txt")
def count():
    old = int(counter.read_text())
    counter.write_text(str(old + 1))
counter.write_text("0")
both = [multiprocessing.get_context("fork").Process(target=count) for _ in "ab"]
[each.start() for each in both]
[each.join() for each in both]
assert counter.read_text() == "2"
"""

SILENT_LOST_UPDATE = """
import asyncio
box = [0]
async def add(wait):
    await asyncio.sleep(wait)
    old = box[0]
    await asyncio.sleep(0.0105)
    box[0] = old + 1
async def main():
    await asyncio.gather(add(0), add(0.01))
asyncio.run(main())
print(box[0])
"""

MANY_ACCESSES = """
import asyncio
box = [0]
async def add(rounds):
    for _ in range(rounds):
        old = box[0]
        box[0] = old + 1
        await asyncio.sleep(0)
    await asyncio.sleep(0.01 if rounds else 0.011)
    box[0] = rounds
async def main():
    await asyncio.gather(add(130), add(0))
asyncio.run(main())
assert box[0] == 0
"""

LARGE_SUITE = """
import asyncio, hypothesis, pytest
from test_saves import test_the_last_save_wins
from test_voucher import test_a_voucher_works_once
@pytest.mark.parametrize("number", range(96))
def test_plain(number):
    assert number >= 0
def test_broken():
    assert 1 == 2
@hypothesis.given(hypothesis.strategies.just(1))
def test_drawn(number):
    assert asyncio.run(asyncio.to_thread(abs, number)) == 1
"""

RACING_PREDICATE = """
flag = tf.Variable(False, name="flag")
turn_on = flag.assign(True)
chosen = tf.cond(flag, lambda: tf.add(1, 2, name="yes"), lambda: tf.add(3, 4, name="no"))
last = tf.constant(1.0)
for _ in range(20):
    last = tf.tanh(last)
last = tf.identity(last, name="last")
s = tf.Session()
s.run(flag.initializer)
s.run([turn_on, chosen])
s.run(last)
"""
