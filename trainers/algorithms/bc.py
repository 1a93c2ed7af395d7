BCTrainer = None
