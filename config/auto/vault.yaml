# builtin:vault. Auto chooses the rest.
behaviors:
  Vault:
    trainer_type: auto
    max_steps: 40000
    labels:
      sensors:
        RayPerceptionSensor: [wall, key, door]
        VectorSensor: [speed ahead, speed to the left, has the key]
      actions: [walk, turn, button]
      choices:
        walk: [stand, forward, back]
        turn: [none, left, right]
        button: [released, pressed]
