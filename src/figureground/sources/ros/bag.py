"""Access to the messages of a bag in any storage format, through rosbags.

The rosbags readers are subclassed so that memory use grows neither with the length of a ROS 1 bag
nor with a corrupt size field.
"""

import io
import sys
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, override

from rosbags import rosbag1, rosbag2
from rosbags.interfaces import Connection
from rosbags.rosbag1.reader import ChunkInfo, IndexData
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from figureground.errors import InputError

if sys.version_info >= (3, 14):
    from compression import zstd as zstd
else:
    from backports import zstd as zstd

ZSTD_MAGIC = bytes.fromhex("28b52ffd")
MAX_RECORD_SIZE = 2**30
REPAIR_COMMANDS = {
    ".bag": "`rosbag reindex`",
    ".active": "`rosbag reindex`",
    ".mcap": "`mcap recover`",
    ".db3": "the `.recover` command of sqlite3",
}


class CorruptBagError(InputError):
    """Damage after which no further message can be located."""


class BagMessage(NamedTuple):
    """One message of a bag."""

    topic: str
    log_time: float
    """The time at which the recorder received the message, in seconds."""
    content: Any
    """The deserialized message, or None if deserialization failed."""


class Bag:
    """An open bag, which supports only one message iteration at a time.

    On corrupt data, the storage libraries raise both their own exceptions and those of every codec
    that they use, so any exception from them is treated as damage.

    Attributes
    ----------
    path
        The bag file or directory.
    message_types
        The message type of each topic that has at least one message.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._is_ros1 = path.suffix in (".bag", ".active") and not path.is_dir()
        try:
            self._reader = Ros1Reader(path) if self._is_ros1 else Ros2Reader(path)
            self._reader.open()
        except PermissionError:
            raise
        except Exception as error:
            repair_command = REPAIR_COMMANDS.get(path.suffix, "`ros2 bag reindex`")
            raise InputError(
                f"{path} is truncated, damaged or not a bag ({str(error).rstrip('.')}); "
                f"{repair_command} may recover its messages"
            ) from error
        self._connections: dict[str, list[Connection]] = defaultdict(list)
        for connection in self._reader.connections:
            if connection.msgcount:
                self._connections[connection.topic].append(connection)
        self.message_types = {
            topic: connections[0].msgtype for topic, connections in self._connections.items()
        }

    def count_messages(self, topic: str) -> int:
        """Return the number of messages that the index lists for `topic`."""
        return sum(connection.msgcount for connection in self._connections[topic])

    def count_orphaned_messages(self) -> int:
        """Return the number of messages that the bag's total includes, but that have no topic."""
        assigned_count = sum(map(self.count_messages, self.message_types))
        return max(0, self._reader.message_count - assigned_count)

    def read_messages(self, *topics: str) -> Iterator[BagMessage]:
        """Yield the messages of `topics` in order of log time. May raise `CorruptBagError`."""
        connections = [connection for topic in topics for connection in self._connections[topic]]
        if not connections:
            return
        try:
            for connection, log_time_ns, serialized in self._reader.messages(connections):
                if connection.topic not in topics:
                    raise ValueError(f"its index points to a message of {connection.topic}")
                content = self._deserialize_message(serialized, connection.msgtype)
                yield BagMessage(connection.topic, log_time_ns / 1e9, content)
        except Exception as error:
            raise CorruptBagError(f"{self.path} is damaged ({error})") from error

    def read_first_message(self, topic: str) -> Any:
        """Return the content of the first intact message of `topic`, or None."""
        return next(filter(None, (message.content for message in self.read_messages(topic))), None)

    def close(self) -> None:
        """Close the underlying files."""
        self._reader.close()

    def _deserialize_message(self, serialized: bytes, message_type: str) -> Any:
        typestore = _load_typestore(self._is_ros1)
        try:
            if self._is_ros1:
                # Unlike Typestore.deserialize_ros1, this accepts the field that RealSense appends.
                definition = typestore.get_msgdef(message_type)
                return definition.deserialize_ros1(serialized, 0, definition.cls, typestore)[0]
            # Some RealSense recorders compress each message without declaring it in the metadata.
            if serialized[:4] == ZSTD_MAGIC:
                serialized = zstd.decompress(serialized)
            return typestore.deserialize_cdr(serialized, message_type)
        except Exception:
            return None


@cache
def _load_typestore(is_ros1: bool) -> Typestore:
    """Load the standard message types. Image and calibration types are the same in all releases."""
    if not is_ros1:
        return get_typestore(Stores.ROS2_HUMBLE)
    typestore = get_typestore(Stores.ROS1_NOETIC)
    for message_type in ("tf2_msgs/msg/TFMessage", "tf/msg/tfMessage"):
        typestore.register(
            get_types_from_msg("geometry_msgs/TransformStamped[] transforms", message_type)
        )
    return typestore


class Ros1Reader(rosbag1.Reader):
    """Loads the index of each chunk on demand, whereas rosbags loads all of them on opening."""

    def __init__(self, path: Path) -> None:
        super().__init__(_BoundedPath(path))

    @override
    def open(self) -> None:
        super().open()
        message_counts: Counter[int] = Counter()
        for chunk in self.chunk_infos:
            message_counts.update(chunk.connection_counts)
        self.connections = [
            connection._replace(msgcount=message_counts[connection.id])
            for connection in self.connections
        ]
        if not message_counts.keys() <= self.indexes.keys():
            self.close()
            raise ValueError("some messages refer to an unknown connection")
        self.chunk_infos.sort(key=lambda chunk: chunk.start_time)

    @override
    def messages(self, connections: Any = (), *args: Any, **kwargs: Any) -> Any:
        lazy_indexes: dict[int, Any] = {
            connection.id: self._read_index_entries(connection.id) for connection in connections
        }
        self.indexes = lazy_indexes
        return super().messages(connections, *args, **kwargs)

    @override
    def read_index_data(self, pos: int, indexes: dict[int, list[IndexData]]) -> None:
        """Do nothing, so that `open` loads no index. `_read_chunk_index` loads it on demand."""

    def _read_index_entries(self, connection_id: int) -> Iterator[IndexData]:
        """Yield a connection's index entries in time order, even if chunks overlap in time."""
        pending: deque[IndexData] = deque()
        for chunk in self.chunk_infos:
            if connection_id in chunk.connection_counts:
                while pending and pending[0].time <= chunk.start_time:
                    yield pending.popleft()
                pending = deque(sorted([*pending, *self._read_chunk_index(chunk)[connection_id]]))
        yield from pending

    def _read_chunk_index(self, chunk: ChunkInfo) -> dict[int, list[IndexData]]:
        assert self.bio, "the reader must be open"
        record = self.chunks[chunk.pos]
        self.bio.seek(record.datapos + record.datasize)
        entries_by_connection: dict[int, list[IndexData]] = defaultdict(list)
        for _ in chunk.connection_counts:
            super().read_index_data(chunk.pos, entries_by_connection)
        return entries_by_connection


class Ros2Reader(rosbag2.Reader):
    """Rejects a bag in which a topic name is corrupt."""

    def __init__(self, path: Path) -> None:
        super().__init__(_BoundedPath(path))

    @override
    def open(self) -> None:
        super().open()
        if not all(isinstance(connection.topic, str) for connection in self.connections):
            self.close()
            raise ValueError("a topic has no name")


class _BoundedFile(io.BufferedReader):
    """A file that limits each read to the file size and to `MAX_RECORD_SIZE`.

    rosbags passes the size field of a record to `read`, which allocates that many bytes first.
    """

    def __init__(self, path: Path) -> None:
        super().__init__(io.FileIO(path))
        self._max_read_size = min(path.stat().st_size, MAX_RECORD_SIZE)

    @override
    def read(self, size: int | None = -1, /) -> bytes:
        return super().read(size and min(size, self._max_read_size))


class _BoundedPath(Path):
    """A path that opens as a `_BoundedFile` for binary reading."""

    @override
    def open(self, mode: str = "r", *args: Any, **kwargs: Any) -> Any:
        return _BoundedFile(self) if mode == "rb" else super().open(mode, *args, **kwargs)
