"""Trains the example network, and writes digits.tflite and test_set.npz beside this file.

    pip install tensorflow-cpu scikit-learn
    python train.py

The data are scikit-learn's copy of "Optical Recognition of Handwritten Digits" by E. Alpaydin and
C. Kaynak (UCI Machine Learning Repository, CC BY 4.0), scaled here from 0..16 to 0..1.
"""

from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

HERE = Path(__file__).parent
SEED = 0


def network(batch_size=None):
    layers = keras.layers
    return keras.Sequential(
        [
            keras.Input((8, 8, 1), batch_size=batch_size, name="image"),
            layers.Conv2D(16, 3, padding="same", activation="relu", name="stem"),
            layers.DepthwiseConv2D(3, 2, padding="same", activation="relu", name="depthwise"),
            layers.Conv2D(24, 1, activation="relu", name="pointwise"),
            layers.Flatten(name="flatten"),
            layers.Dropout(0.3),
            layers.Dense(10, name="scores"),
            layers.Softmax(name="softmax"),
        ],
        name="digits",
    )


def quantize(trained, calibration_images):
    # With a fixed batch, the converter leaves no shape arithmetic in the graph.
    fixed = network(batch_size=1)
    fixed.set_weights(trained.get_weights())
    converter = tf.lite.TFLiteConverter.from_keras_model(fixed)
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: ([image[None]] for image in calibration_images)
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
    converter.inference_input_type = converter.inference_output_type = tf.int8
    return converter.convert()


def main():
    keras.utils.set_random_seed(SEED)
    tf.config.experimental.enable_op_determinism()
    digits = load_digits()
    images = (digits.images[..., None] / 16).astype(np.float32)
    train_x, test_x, train_y, test_y = train_test_split(
        images, digits.target, test_size=200, stratify=digits.target, random_state=SEED
    )
    model = network()
    model.compile(keras.optimizers.Adam(3e-3), "sparse_categorical_crossentropy", metrics=["acc"])
    model.fit(train_x, train_y, batch_size=64, epochs=40, verbose=0)
    _, accuracy = model.evaluate(test_x, test_y, verbose=0)
    (HERE / "digits.tflite").write_bytes(quantize(model, train_x[:300]))
    np.savez_compressed(HERE / "test_set.npz", x=test_x, y=test_y.astype(np.uint8))
    print(f"float accuracy on {len(test_y)} held-out images: {accuracy:.1%}")


if __name__ == "__main__":
    main()
