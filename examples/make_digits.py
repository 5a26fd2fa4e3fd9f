"""Write digits.csv beside this file: the handwritten digits of Alpaydin and Kaynak (1998).

They come from scikit-learn, with the labels that the data set's makers gave them.
"""

from pathlib import Path

from sklearn.datasets import load_digits

if __name__ == "__main__":
    frame = load_digits(as_frame=True).frame
    frame.to_csv(Path(__file__).with_name("digits.csv"), index=False)
