"""Races in linkding, on SQLite. Run it in a checkout, with that project's requirements."""

import os
import sys
import tempfile
from functools import partial

from django.conf import settings
from django.contrib.auth import get_user_model
from serving import Browser, serve_django, show

folder = tempfile.TemporaryDirectory()
sys.path.insert(0, os.getcwd())
os.environ |= {"DJANGO_SETTINGS_MODULE": "bookmarks.settings.prod", "LD_DISABLE_BACKGROUND_TASKS": "True"}
settings.DATABASES["default"]["NAME"] = f"{folder.name}/linkding.db"
serve_django()

from bookmarks.models import Bookmark, Tag  # noqa: E402

get_user_model().objects.create_user("ann", password="correct horse battery")
browser = Browser()
assert browser.send("/login/", username="ann", password="correct horse battery").status == 302


def saving(url, tags="", path="/bookmarks/new"):
    return partial(browser.send, path, url=url, title="A page", tag_string=tags)


def a_bookmark_is_saved_twice_and_cannot_be_edited(send, number):
    send([saving(url := f"https://example.com/{number}")] * 2)
    return "already exists" in saving(url, path=f"/bookmarks/{Bookmark.objects.filter(url=url)[0].id}/edit")().text


def a_tag_is_made_twice(send, number):
    send([saving(f"https://example.com/{number}/{page}", f"tag{number}") for page in range(4)])
    return Tag.objects.filter(name=f"tag{number}").count() > 1


show(a_bookmark_is_saved_twice_and_cannot_be_edited, a_tag_is_made_twice)
