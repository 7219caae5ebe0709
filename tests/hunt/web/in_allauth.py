"""A race in django-allauth, with its default settings. It needs that and psycopg."""

from functools import partial

from django.core.cache import cache
from django.urls import include, path
from serving import APPS, MIDDLEWARE, Browser, serve_django, show

PASSWORD, urlpatterns = "correct horse battery", []
serve_django(
    INSTALLED_APPS=[*APPS, "allauth", "allauth.account"],
    MIDDLEWARE=[*MIDDLEWARE, "allauth.account.middleware.AccountMiddleware"],
    AUTHENTICATION_BACKENDS=["allauth.account.auth_backends.AuthenticationBackend"],
)
urlpatterns.append(path("", include("allauth.urls")))


def a_signup_gives_a_500(send, number):
    cache.clear()
    form = {"username": f"new{number}", "password1": PASSWORD, "password2": PASSWORD}
    return 500 in [reply.status for reply in send([partial(Browser().send, "/signup/", **form) for _ in range(2)])]


show(a_signup_gives_a_500)
