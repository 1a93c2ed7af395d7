# builtin:platformer. Auto chooses the rest.
behaviors:
  Platformer:
    trainer_type: auto
    max_steps: 100000
    labels:
      sensors:
        RayPerceptionSensor: [ground, spike, flag]
        VectorSensor: [speed to the right, speed up, stands]
      actions: [run, jump]
      choices:
        run: [stand, right, left]
        jump: [released, pressed]
