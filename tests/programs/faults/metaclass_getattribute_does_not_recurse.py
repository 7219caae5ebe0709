"""A class whose metaclass defines __getattribute__ (as in httpx2, which every FastAPI TestClient request uses) can
be watched with no RecursionError."""

import asyncgraph


class Noting(type):
    def __getattribute__(cls, name):
        return super().__getattribute__(name)


class Status(metaclass=Noting):
    @classmethod
    def text(cls):
        return "ok"


def main():
    return Status.text()


assert main() == "ok"
result = asyncgraph.explore(main)
assert [each.error for each in result.outcomes] == [None], result.outcomes[0].error
assert result.values_of() == ["ok"]
