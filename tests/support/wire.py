"""Unity's messages with their real field types, and a player made of them.

Nothing here is shared with envs.unity, so a mistake there cannot cancel out.
"""

import io
import threading
import time

import grpc
import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from PIL import Image

_MESSAGES = {
    "Envelope": {"header": (1, "Header"), "unity_output": (2, "Output"), "unity_input": (3, "Input")},
    "Header": {"status": (1, "int32")},
    "Output": {"rl_output": (1, "RLOutput"), "init": (2, "InitOutput")},
    "Input": {"rl_input": (1, "RLInput"), "init": (2, "InitInput")},
    "InitOutput": {"communication_version": (2, "string"), "brains": (5, ["Brain"]), "package_version": (7, "string")},
    "InitInput": {
        "seed": (1, "int32"),
        "communication_version": (2, "string"),
        "package_version": (3, "string"),
        "capabilities": (4, "Capabilities"),
        "num_areas": (5, "int32"),
    },
    "Capabilities": {
        name: (i, "bool")
        for i, name in enumerate(["base", "png", "mapping", "hybrid", "analytics", "entities", "groups"], 1)
    },
    "RLOutput": {"infos": (2, ["InfoEntry"]), "side_channel": (3, "bytes")},
    "InfoEntry": {"key": (1, "string"), "value": (2, "InfoList")},
    "InfoList": {"value": (1, ["Info"])},
    "RLInput": {"actions": (1, ["ActionEntry"]), "command": (4, "int32"), "side_channel": (5, "bytes")},
    "ActionEntry": {"key": (1, "string"), "value": (2, "ActionList")},
    "ActionList": {"value": (1, ["Action"])},
    "Action": {"deprecated": (1, ["float"]), "continuous": (6, ["float"]), "discrete": (7, ["int32"])},
    "Info": {
        "reward": (7, "float"),
        "done": (8, "bool"),
        "max_step_reached": (9, "bool"),
        "id": (10, "int32"),
        "action_mask": (11, ["bool"]),
        "observations": (13, ["Observation"]),
        "group_id": (14, "int32"),
        "group_reward": (15, "float"),
    },
    "Observation": {
        "shape": (1, ["int32"]),
        "compression_type": (2, "int32"),
        "compressed_data": (3, "bytes"),
        "float_data": (4, "FloatData"),
        "mapping": (5, ["int32"]),
        "properties": (6, ["int32"]),
        "observation_type": (7, "int32"),
        "name": (8, "string"),
    },
    "FloatData": {"data": (1, ["float"])},
    "Brain": {"sizes": (3, ["int32"]), "space_type": (6, "int32"), "name": (7, "string"), "spec": (9, "Spec")},
    "Spec": {"continuous": (1, "int32"), "count": (2, "int32"), "branches": (3, ["int32"])},
    "Meta": {
        "api_version": (1, "int32"),
        "name": (2, "string"),
        "steps": (3, "int32"),
        "episodes": (4, "int32"),
        "mean_reward": (5, "float"),
    },
    "Pair": {"info": (1, "Info"), "action": (2, "Action")},
}


def _pool():
    file = descriptor_pb2.FileDescriptorProto(name="wire.proto", syntax="proto3")
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for field, (number, declared) in fields.items():
            kind = declared[0] if isinstance(declared, list) else declared
            typed = (
                {"type": "TYPE_MESSAGE", "type_name": f".{kind}"}
                if kind in _MESSAGES
                else {"type": f"TYPE_{kind.upper()}"}
            )
            message.field.add(name=field, number=number, label=3 if isinstance(declared, list) else 1, **typed)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return pool


_POOL = _pool()


def message_class(name):
    return message_factory.GetMessageClass(_POOL.FindMessageTypeByName(name))


def floats(values, shape=None, **fields):
    values = np.asarray(values, np.float32)
    return {"shape": shape or values.shape, "float_data": {"data": values.ravel().tolist()}, **fields}


def png(*rgb_images):
    files = io.BytesIO()
    for image in rgb_images:
        Image.fromarray(np.ascontiguousarray(image)).save(files, "PNG")
    return files.getvalue()


def info(agent_id, *observations, **fields):
    return {"id": agent_id, "observations": observations or [floats([agent_id])], **fields}


def brain(key, continuous=0, branches=()):
    return {"name": key, "spec": {"continuous": continuous, "count": len(branches), "branches": branches}}


def step(infos, brains=(), side_channel=b""):
    entries = [{"key": key, "value": {"value": records}} for key, records in infos.items()]
    return {"rl_output": {"infos": entries, "side_channel": side_channel}, "init": {"brains": brains}}


class ScriptedPlayer(threading.Thread):
    """Sends the handshake and then `outputs`, as the Editor would, and keeps every reply."""

    def __init__(self, port, outputs, package="3.0.0", protocol="1.5.0", host="localhost", then_quit=False):
        super().__init__(daemon=True)
        hello = {"init": {"package_version": package, "communication_version": protocol}}
        self._requests = [{"header": {"status": 200}, "unity_output": output} for output in [hello, None, *outputs]]
        self._requests += [{"header": {"status": 400}}] * then_quit
        self._address, self.replies = f"{host}:{port}", []
        self.start()

    def run(self):
        envelope = message_class("Envelope")
        options = [
            ("grpc.enable_http_proxy", 0),
            ("grpc.initial_reconnect_backoff_ms", 100),
            ("grpc.use_local_subchannel_pool", 1),
        ]
        time.sleep(0.05)
        with grpc.insecure_channel(self._address, options) as channel:
            call = channel.unary_unary("/communicator_objects.UnityToExternalProto/Exchange")
            for request in self._requests:
                data = envelope(**request).SerializeToString()
                self.replies.append(envelope.FromString(call(data, wait_for_ready=not self.replies, timeout=120)))
                if self.replies[-1].header.status != 200:
                    return

    def actions(self, reply):
        return {entry.key: list(entry.value.value) for entry in self.replies[reply].unity_input.rl_input.actions}


def demo_file(path, pairs, key="B?team=0", spec=None, steps=None, trailer=True):
    def delimited(message):
        size, prefix = message.ByteSize(), b""
        while size > 127:
            prefix, size = prefix + bytes([size & 127 | 128]), size >> 7
        return prefix + bytes([size]) + message.SerializeToString()

    meta = message_class("Meta")(api_version=1, name="test", steps=len(pairs) if steps is None else steps, episodes=1)
    header = message_class("Brain")(**(spec or brain(key, 1)) | {"name": key})
    body = [delimited(message_class("Pair")(info=record, action=action)) for record, action in pairs]
    path.write_bytes(
        b"".join([delimited(meta).ljust(33, b"\0"), delimited(header), *body, meta.SerializeToString() * trailer])
    )
    return path
