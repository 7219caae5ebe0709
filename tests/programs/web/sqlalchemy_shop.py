"""A shop on SQLAlchemy, whose fixture gives all requests one session and rolls it back. It is given its URLs."""

import os

import httpx
import pytest
import pytest_asyncio
from fastapi import Depends, FastAPI, HTTPException
from fastapi.testclient import TestClient
from flask import Flask
from sqlalchemy import StaticPool, String, create_engine, select
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column

URLS, ASYNC_URLS = (os.environ.get(name, "").split() for name in ("URLS", "ASYNC_URLS"))
IN_MEMORY = {"poolclass": StaticPool, "connect_args": {"check_same_thread": False}}


class Base(DeclarativeBase):
    pass


class Voucher(Base):
    __tablename__ = "overlapped_vouchers"
    code: Mapped[str] = mapped_column(String(9), primary_key=True)
    uses: Mapped[int] = mapped_column(default=0)


def racy(session):
    return spend(session, session.scalars(select(Voucher).filter_by(code="TEN")).one())


def locked(session):
    return spend(session, session.scalars(select(Voucher).filter_by(code="TEN").with_for_update()).one())


def spend(session, voucher):
    if voucher.uses:
        return False
    voucher.uses += 1
    session.commit()
    return True


def get_session():
    raise NotImplementedError


api = FastAPI()


@api.post("/racy")
def in_a_thread(session=Depends(get_session)):
    if not racy(session):
        raise HTTPException(409)


@api.post("/awaited")
async def in_a_task(session=Depends(get_session)):
    if not await session.run_sync(racy):
        raise HTTPException(409)


def set_up(connection):
    Base.metadata.drop_all(connection)
    Base.metadata.create_all(connection)
    connection.execute(Voucher.__table__.insert(), {"code": "TEN"})


def driver_of(url):
    return url.partition(":")[0]


@pytest.fixture(params=URLS, ids=driver_of)
def session(request):
    engine = create_engine(request.param, **(IN_MEMORY if "sqlite" in request.param else {}))
    with engine.connect() as connection:
        set_up(connection)
        with Session(connection, join_transaction_mode="rollback_only") as session:
            yield session
        connection.rollback()
    engine.dispose()


@pytest.fixture
def client(session):
    app = Flask(__name__)
    for view in (racy, locked):
        app.add_url_rule(f"/{view.__name__}", view.__name__, lambda view=view: ("", 200 if view(session) else 409))
    return app.test_client()


def test_flask_racy(client):
    assert client.get("/racy").status_code == 200


def test_flask_locked(client):
    assert client.get("/locked").status_code == 200


def test_overridden(session):
    api.dependency_overrides[get_session] = lambda: session
    assert TestClient(api).post("/racy").status_code == 200


@pytest.fixture(scope="module")
def lasting_client():
    with TestClient(api) as client:
        yield client


@pytest.mark.parametrize("time", ["first", "again"])
def test_lasting(session, lasting_client, time):
    """The second time, the client's threads are from before the test."""
    api.dependency_overrides[get_session] = lambda: session
    assert lasting_client.post("/racy").status_code == 200


@pytest_asyncio.fixture(params=ASYNC_URLS, ids=driver_of)
async def async_session(request):
    engine = create_async_engine(request.param, **(IN_MEMORY if "sqlite" in request.param else {}))
    async with engine.connect() as connection:
        await connection.run_sync(set_up)
        async with AsyncSession(connection, join_transaction_mode="rollback_only") as session:
            yield session
        await connection.rollback()
    await engine.dispose()


@pytest.mark.asyncio
async def test_awaited(async_session):
    api.dependency_overrides[get_session] = lambda: async_session
    async with httpx.AsyncClient(transport=httpx.ASGITransport(api), base_url="http://test") as client:
        assert (await client.post("/awaited")).status_code == 200
