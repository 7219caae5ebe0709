"""A Django shop on SQLite in memory, with the local cache and the test outbox."""

import django
import pytest
from django.apps import AppConfig
from django.conf import settings


class Shop(AppConfig):
    name, label, path = __name__, "shop", "."

    def import_models(self):
        super().import_models()
        self.models_module = self.module


settings.configure(
    SECRET_KEY="only for these tests",
    ROOT_URLCONF=__name__,
    INSTALLED_APPS=[f"{__name__}.Shop"],
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}},
    DEFAULT_AUTO_FIELD="django.db.models.AutoField",
)
django.setup()

from django.core.cache import cache  # noqa: E402
from django.core.mail import send_mail  # noqa: E402
from django.db import models, transaction  # noqa: E402
from django.http import HttpResponse  # noqa: E402
from django.test import TestCase, TransactionTestCase, utils  # noqa: E402
from django.urls import path  # noqa: E402


class Voucher(models.Model):
    uses = models.IntegerField(default=0)


def spend(voucher):
    if voucher.uses:
        return HttpResponse(status=409)
    voucher.uses += 1
    voucher.save()
    return HttpResponse()


def racy(request):
    return spend(Voucher.objects.get())


def racy_too(request):
    return spend(Voucher.objects.first())


@transaction.atomic
def locked(request):
    return spend(Voucher.objects.select_for_update().get())


def limited(request):
    if cache.get("tried"):
        return HttpResponse(status=429)
    cache.set("tried", True)
    return HttpResponse()


def remind(request):
    if not Voucher.objects.filter(uses=5).exists():
        Voucher.objects.update(uses=5)
        send_mail("Hello", "Come back", None, ["ann@example.com"])
    return HttpResponse()


async def awaited(request):
    voucher = await Voucher.objects.aget()
    if voucher.uses:
        return HttpResponse(status=409)
    await Voucher.objects.aupdate(uses=1)
    return HttpResponse()


urlpatterns = [path(view.__name__, view) for view in (racy, racy_too, locked, limited, remind, awaited)]


@pytest.fixture(scope="session", autouse=True)
def database():
    utils.setup_test_environment()
    utils.setup_databases(verbosity=0, interactive=False)


class InATransaction(TestCase):
    @classmethod
    def setUpTestData(cls):
        Voucher.objects.create()

    def test_racy(self):
        with self.assertNumQueries(2):
            self.assertEqual(self.client.post("/racy").status_code, 200)

    def test_locked(self):
        self.assertEqual(self.client.post("/locked").status_code, 200)

    def test_limited(self):
        cache.clear()
        self.assertEqual(self.client.post("/limited").status_code, 200)

    def test_remind(self):
        self.assertEqual(self.client.post("/remind").status_code, 200)

    async def test_awaited(self):
        self.assertEqual((await self.async_client.post("/awaited")).status_code, 200)


class Committing(TransactionTestCase):
    def test_racy_too(self):
        Voucher.objects.create()
        self.assertEqual(self.client.post("/racy_too").status_code, 200)
