REGION = "north"
