"""Write diabetes.csv beside this file: the data of Efron et al. (2004), from scikit-learn."""

from pathlib import Path

from sklearn.datasets import load_diabetes

if __name__ == "__main__":
    frame = load_diabetes(as_frame=True).frame
    frame.to_csv(Path(__file__).with_name("diabetes.csv"), index=False)
