# builtin:lava. Auto chooses the rest.
behaviors:
  Lava:
    trainer_type: auto
    max_steps: 40000
    labels:
      sensors:
        RayPerceptionSensor: [lava, goal]
        VectorSensor: [way gone, offset, speed ahead, speed sideways]
      actions: [push ahead, push sideways]
