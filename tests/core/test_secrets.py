import random
import string
import uuid

import pytest

from asyncgraph.core.secrets import key_text, row_text


@pytest.mark.parametrize(
    "key", ["gen:1", "price:1:0", ":1:throttle_anon_127.0.0.1", "session:1", "daily_report_totals"]
)
def test_a_plain_key_is_shown_whole(key):
    assert key_text(key) == key


def test_a_random_part_of_a_key_is_left_out():
    rng = random.Random(0)
    for _ in range(200):
        token = "".join(rng.choices(string.ascii_letters + string.digits + "-_", k=43))
        for secret in (token, str(uuid.UUID(int=rng.getrandbits(128))), rng.randbytes(16).hex()):
            assert key_text(f"cart:{secret}:items").startswith("cart:")
            assert secret[8:16] not in key_text(f"cart:{secret}:items") + row_text("carts", "id", secret)


def test_what_follows_a_word_for_a_secret_is_left_out():
    assert key_text("login-code:123456") == "login-code:..."
    assert row_text("django_session", "session_key", "abc") == "django_session[session_key = ...]"
    assert row_text("vouchers", "code", "TEN") == "vouchers[code = TEN]"
