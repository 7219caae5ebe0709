"""Races in healthchecks, on SQLite. Run it in a checkout, with that project's requirements."""

import os
import sys
import tempfile
from functools import partial

import pyotp
from django.conf import settings
from django.contrib.auth import get_user_model
from serving import Browser, serve_django, show

PASSWORD, folder = "correct horse battery", tempfile.TemporaryDirectory()
sys.path.insert(0, os.getcwd())
os.environ |= {"DJANGO_SETTINGS_MODULE": "hc.settings", "DB_NAME": f"{folder.name}/hc.db", "ALLOWED_HOSTS": "*"}
settings.PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]  # only so that each try is quick
serve_django()

from hc.accounts.models import Profile  # noqa: E402
from hc.api.models import TokenBucket  # noqa: E402


def new_profile(name, **fields):
    TokenBucket.objects.all().delete()
    user = get_user_model().objects.create_user(name, f"{name}@example.com", PASSWORD)
    return Profile.objects.create(user=user, **fields)


def signing_in(browser, profile, password=PASSWORD):
    return partial(browser.send, "/accounts/login/", action="login", email=profile.user.email, password=password)


def a_login_link_works_twice(send, number):
    link = f"/accounts/check_token/link{number}/{new_profile(f'link{number}').prepare_token()}/"
    return [reply.location for reply in send([partial(Browser().send, link) for _ in range(2)])] == ["/"] * 2


def a_totp_code_works_twice(send, number):
    profile, browsers = new_profile(f"totp{number}", totp=pyotp.random_base32()), [Browser() for _ in range(8)]
    places = [signing_in(browser, profile)().location for browser in browsers]
    code = pyotp.TOTP(profile.totp).now()
    replies = send([partial(browser.send, places[0], code=code) for browser in browsers])
    return [reply.location for reply in replies].count("/") > 1


def more_passwords_are_tried_than_the_limit_of_20(send, number):
    profile = new_profile(f"guessed{number}")
    replies = send([signing_in(Browser(), profile, f"guess {each}") for each in range(40)])
    return sum("Incorrect email or password" in reply.text for reply in replies) > 20


show(a_login_link_works_twice, a_totp_code_works_twice, more_passwords_are_tried_than_the_limit_of_20)
