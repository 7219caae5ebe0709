"""Which of a Redis command's arguments are keys, and whether it writes them.

The server could say so, but asking takes a second connection, which the server and the network would see. A test holds
each row to the server's own `COMMAND INFO`.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from asyncgraph.core.unpatched import __builtins__  # type: ignore[attr-defined, no-redef, unused-ignore]


class Command(NamedTuple):
    """`keys` picks the keys from the command's words, of which its name is the first."""

    writes: bool
    keys: slice
    may_block: bool = False

    def keys_in(self, words: Sequence[str]) -> Sequence[str]:
        return words[self.keys]


_FIRST, _FIRST_TWO, _ALL, _ALL_BUT_LAST = slice(1, 2), slice(1, 3), slice(1, None), slice(1, -1)
_ROWS = {
    """GET GETRANGE GETBIT BITCOUNT BITPOS BITFIELD_RO STRLEN SUBSTR TYPE DUMP TTL PTTL EXPIRETIME PEXPIRETIME
    HGET HMGET HGETALL HKEYS HVALS HLEN HSTRLEN HEXISTS HRANDFIELD HSCAN HTTL HPTTL HEXPIRETIME HPEXPIRETIME
    LINDEX LLEN LRANGE LPOS SCARD SMEMBERS SISMEMBER SMISMEMBER SRANDMEMBER SSCAN
    ZCARD ZCOUNT ZLEXCOUNT ZRANGE ZRANGEBYLEX ZRANGEBYSCORE ZREVRANGE ZREVRANGEBYLEX ZREVRANGEBYSCORE ZRANK ZREVRANK
    ZSCORE ZMSCORE ZRANDMEMBER ZSCAN XLEN XRANGE XREVRANGE XPENDING
    GEODIST GEOHASH GEOPOS GEOSEARCH GEORADIUS_RO GEORADIUSBYMEMBER_RO""": Command(False, _FIRST),
    "LCS": Command(False, _FIRST_TWO),
    "MGET EXISTS TOUCH WATCH SINTER SUNION SDIFF PFCOUNT": Command(False, _ALL),
    """SET SETNX SETEX PSETEX SETRANGE SETBIT BITFIELD GETSET GETDEL GETEX APPEND INCR INCRBY INCRBYFLOAT DECR DECRBY
    EXPIRE EXPIREAT PEXPIRE PEXPIREAT PERSIST RESTORE MOVE
    HSET HSETNX HMSET HDEL HINCRBY HINCRBYFLOAT HEXPIRE HEXPIREAT HPEXPIRE HPEXPIREAT HPERSIST HGETDEL HGETEX HSETEX
    LPUSH LPUSHX RPUSH RPUSHX LPOP RPOP LINSERT LREM LSET LTRIM SADD SREM SPOP
    ZADD ZINCRBY ZREM ZPOPMIN ZPOPMAX ZREMRANGEBYLEX ZREMRANGEBYRANK ZREMRANGEBYSCORE
    XADD XACK XDEL XTRIM XCLAIM XAUTOCLAIM XSETID PFADD GEOADD""": Command(True, _FIRST),
    "RENAME RENAMENX COPY RPOPLPUSH LMOVE SMOVE ZRANGESTORE GEOSEARCHSTORE": Command(True, _FIRST_TWO),
    "DEL UNLINK SINTERSTORE SUNIONSTORE SDIFFSTORE PFMERGE": Command(True, _ALL),
    "MSET MSETNX": Command(True, slice(1, None, 2)),
    "BITOP": Command(True, slice(2, None)),
    "BLPOP BRPOP BZPOPMIN BZPOPMAX": Command(True, _ALL_BUT_LAST, may_block=True),
    "BRPOPLPUSH BLMOVE": Command(True, _FIRST_TWO, may_block=True),
}
COMMANDS = {name: command for names, command in _ROWS.items() for name in names.split()}
TOUCH_NOTHING = ("AUTH", "HELLO", "CLIENT", "SELECT", "PING", "ECHO", "MULTI", "UNWATCH", "DISCARD", "COMMAND", "QUIT")
# These may touch any key, as a command that is not listed may, but they are known to answer at once.
ANSWER_AT_ONCE = frozenset(
    """EVAL EVALSHA EVAL_RO EVALSHA_RO FCALL FCALL_RO SCRIPT FUNCTION KEYS SCAN RANDOMKEY DBSIZE FLUSHDB FLUSHALL SWAPDB
    INFO TIME CONFIG ACL MEMORY OBJECT SORT SORT_RO LMPOP ZMPOP SINTERCARD ZDIFF ZINTER ZUNION ZINTERCARD ZDIFFSTORE
    ZINTERSTORE ZUNIONSTORE GEORADIUS GEORADIUSBYMEMBER XGROUP XINFO""".split()
)
