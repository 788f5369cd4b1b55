NAME = "weather"


class SensorError(ValueError):
    def __init__(self, *, sensor):
        super().__init__(sensor)
        self.sensor = sensor

    def __str__(self):
        return f"Sensor {self.sensor} is offline."
