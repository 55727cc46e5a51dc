from .launch import build_trainer as build_trainer  # MOVED
from .launch import train_model as train_model  # MOVED
