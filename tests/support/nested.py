"""Made-up messages in gateways' shapes. Each holds one signal, Flow, at a time in ISO 8601."""


def _things_stack(time, flow):
    return {
        "end_device_ids": {"device_id": "meter7", "dev_eui": "0004A30B001C0530"},
        "received_at": time,
        "uplink_message": {
            "f_cnt": 9,
            "decoded_payload": {"Flow": flow},
            "rx_metadata": [{"timestamp": 2463457000, "rssi": -35}],
            "settings": {"frequency": "868300000", "timestamp": 2463457000},
        },
    }


def _data_set(time, field):
    return {
        "DataSetWriterId": 4,
        "SequenceNumber": 9,
        "Timestamp": time,
        "Payload": {"Flow": field},
    }


NESTED = {
    "The Things Stack": _things_stack,
    "its storage's export": lambda time, flow: {"result": _things_stack(time, flow)},
    "ChirpStack": lambda time, flow: {
        "time": time,
        "deviceInfo": {"tenantId": "t", "deviceName": "meter7", "devEui": "0101010101010101"},
        "fCnt": 9,
        "object": {"Flow": flow},
        "rxInfo": [{"rssi": -36, "snr": 10.5}],
    },
    "Kepware": lambda time, flow: {
        "timestamp": time,
        "values": [{"id": "Flow", "v": flow, "q": True, "t": time}],
    },
    "Siemens": lambda time, flow: {
        "seq": 9,
        "vals": [{"id": "Flow", "qc": 3, "qx": 192, "ts": time, "val": flow}],
    },
    "Telegraf": lambda time, flow: {
        "fields": {"Flow": flow, "Quality": "The operation succeeded. StatusGood (0x0)"},
        "name": "opcua",
        "tags": {"id": "ns=3;s=Flow"},
        "timestamp": time,
    },
    "OPC UA": lambda time, flow: {"Messages": [_data_set(time, {"Type": 11, "Body": flow})]},
    "OPC UA 1.05, with a single message": lambda time, flow: {
        "MessageType": "ua-data",
        "Messages": _data_set(time, {"UaType": 11, "Value": flow}),
    },
    "OPC Publisher's samples": lambda time, flow: {
        "NodeId": "ns=3;s=F",
        "EndpointUrl": "opc.tcp://plc1.example:4840",
        "DisplayName": "Flow",
        "Value": {"Value": flow, "SourceTimestamp": time},
    },
    "node-opcua": lambda time, flow: {
        "Flow": {
            "value": {"dataType": "Double", "arrayType": "Scalar", "value": flow},
            "statusCode": {"value": 0},
            "sourceTimestamp": time,
        }
    },
}
