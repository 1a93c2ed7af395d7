"""ML-Agents' protobuf messages, defined at import so that no generated code can go stale.

A packed `repeated float` or `repeated bool` field has the same encoding as a `bytes` field. They are
declared as `bytes` here, and go to NumPy with no Python number in between. A map is declared as what
it is on the wire, a list of entries, which keeps its order. Fields that nothing reads are left out.
"""

from __future__ import annotations

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

SERVICE, METHOD = "communicator_objects.UnityToExternalProto", "Exchange"
PROTOCOL_VERSION = "1.5.0"
STATUS_OK, STATUS_CLOSING = 200, 400
STEP, RESET, QUIT = 0, 1, 2
PNG = 1
CONTINUOUS = 1

CAPABILITIES = (
    "base",
    "concatenated_png",
    "compressed_channel_mapping",
    "hybrid_actions",
    "training_analytics",
    "variable_length_observation",
    "multi_agent_groups",
)

_FIELDS = {
    "Message": "1 header Header; 2 output Output; 3 input Input",
    "Header": "1 status int32; 2 message string",
    "Output": "1 step StepOutput; 2 hello GameHello",
    "Input": "1 step StepInput; 2 hello TrainerHello",
    "GameHello": "1 name string; 2 communication_version string; 5 brains Brain[];"
    "7 package_version string; 8 capabilities Capabilities",
    "TrainerHello": "1 seed int32; 2 communication_version string; 3 package_version string;"
    "4 capabilities Capabilities; 5 num_areas int32",
    "Capabilities": ";".join(f"{i} {name} bool" for i, name in enumerate(CAPABILITIES, 1)),
    "StepOutput": "2 behaviors BehaviorRecords[]; 3 side_channel bytes",
    "BehaviorRecords": "1 key string; 2 value Records",
    "Records": "1 records Record[]",
    "StepInput": "1 behaviors BehaviorActions[]; 4 command int32; 5 side_channel bytes",
    "BehaviorActions": "1 key string; 2 encoded_actions bytes",
    "Actions": "1 actions Action[]",
    "Record": "7 reward float; 8 done bool; 9 max_step bool; 10 id int32; 11 action_mask bytes;"
    "13 observations Observation[]; 14 group_id int32; 15 group_reward float",
    "Observation": "1 shape int32[]; 2 compression int32; 3 png bytes; 4 floats Floats;"
    "5 channel_mapping int32[]; 6 dimension_properties int32[]; 7 type int32; 8 name string",
    "Floats": "1 data bytes",
    "Action": "1 legacy bytes; 6 continuous bytes; 7 discrete int32[]",
    "Brain": "3 legacy_sizes int32[]; 6 legacy_type int32; 7 name string; 8 is_training bool;9 action_spec ActionSpec",
    "ActionSpec": "1 continuous_size int32; 2 branch_count int32; 3 branches int32[]",
    "DemoMeta": "1 api_version int32; 2 name string; 3 steps int32; 4 episodes int32; 5 mean_reward float",
    "DemoRecord": "1 record Record; 2 action Action",
}


def _define_messages() -> dict[str, Any]:
    field_proto = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="playcoach.proto", package="playcoach", syntax="proto3")
    for message_name, fields in _FIELDS.items():
        message = file.message_type.add(name=message_name)
        for number, name, declared in map(str.split, fields.split(";")):
            kind = declared.removesuffix("[]")
            label = field_proto.LABEL_OPTIONAL if kind == declared else field_proto.LABEL_REPEATED
            field = message.field.add(name=name, number=int(number), label=label)
            if kind in _FIELDS:
                field.type, field.type_name = field_proto.TYPE_MESSAGE, f".playcoach.{kind}"
            else:
                field.type = field_proto.Type.Value(f"TYPE_{kind.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return {name: message_factory.GetMessageClass(pool.FindMessageTypeByName(f"playcoach.{name}")) for name in _FIELDS}


_classes = _define_messages()
Message = _classes["Message"]
Actions = _classes["Actions"]
Action = _classes["Action"]
Record = _classes["Record"]
Brain = _classes["Brain"]
DemoMeta = _classes["DemoMeta"]
DemoRecord = _classes["DemoRecord"]


def varint(value: int) -> bytes:
    """Protobuf's base-128 encoding of a number that is not negative."""
    encoded = bytearray()
    while value > 127:
        encoded.append(value & 127 | 128)
        value >>= 7
    return bytes([*encoded, value])
