"""Races in django-oauth-toolkit. It needs that and psycopg."""

import datetime
import json
from functools import partial

from django.contrib.auth import get_user_model
from django.urls import include, path
from django.utils import timezone
from serving import APPS, MIDDLEWARE, Browser, serve_django, show

URI, urlpatterns = "https://example.com/back", []
serve_django(
    INSTALLED_APPS=[*APPS, "oauth2_provider"],
    MIDDLEWARE=MIDDLEWARE,
    OAUTH2_PROVIDER={
        "PKCE_REQUIRED": False,
        "ROTATE_REFRESH_TOKEN": False,
        "DCR_ENABLED": True,
        "DCR_REGISTRATION_PERMISSION_CLASSES": ["oauth2_provider.dcr.AllowAllDCRPermission"],
    },
)
urlpatterns.append(path("", include("oauth2_provider.urls")))

from oauth2_provider.models import Application, Grant  # noqa: E402

user = get_user_model().objects.create_user("ann")
application = Application.objects.create(
    client_type="public", authorization_grant_type="authorization-code", redirect_uris=URI
)


def exchange_of(code):
    expires = timezone.now() + datetime.timedelta(minutes=1)
    Grant.objects.create(user=user, application=application, code=code, expires=expires, redirect_uri=URI, scope="read")
    form = {"grant_type": "authorization_code", "code": code, "redirect_uri": URI, "client_id": application.client_id}
    return partial(Browser().send, "/token/", **form)


def a_codes_second_use_gives_a_500(send, number):
    return 500 in [reply.status for reply in send([exchange_of(f"code{number}")] * 8)]


def a_refresh_gives_a_500(send, number):
    token = json.loads(exchange_of(f"refreshed{number}")().text)["refresh_token"]
    form = {"grant_type": "refresh_token", "refresh_token": token, "client_id": application.client_id}
    return 500 in [reply.status for reply in send([partial(Browser().send, "/token/", **form)] * 8)]


def a_registration_token_is_rotated_into_two(send, number):
    metadata = {"redirect_uris": [URI], "grant_types": ["authorization_code"], "token_endpoint_auth_method": "none"}
    client = json.loads(Browser().send("/register/", json.dumps(metadata)).text)
    place, body = f"/register/{client['client_id']}/", json.dumps(metadata | {"client_id": client["client_id"]})

    def browser_of(client):
        return Browser(Authorization=f"Bearer {client['registration_access_token']}")

    replies = send([partial(browser_of(client).send, place, body, "PUT")] * 2)
    renewed = [json.loads(reply.text) for reply in replies if reply.status == 200]
    return [browser_of(each).send(place, method="GET").status for each in renewed] == [200, 200]


show(a_codes_second_use_gives_a_500, a_refresh_gives_a_500, a_registration_token_is_rotated_into_two)
