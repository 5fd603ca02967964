"""Label a directory of photos with COCO-18 poses, for `parser_data.py`.

    python tools/street_poses.py PHOTOS poses.json

Run it in a separate environment with `mediapipe==0.10.21`, whose wheel includes the pose model.
"""

import argparse
import json
from pathlib import Path

import cv2
import numpy as np
from mediapipe.python.solutions.pose import Pose

# Each COCO-18 joint is the mean of the MediaPipe landmarks with these indices.
LANDMARKS = [[0], [11, 12], [12], [14], [16], [11], [13], [15], [24], [26], [28], [23], [25], [27], [5], [2], [8], [7]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo_directory", type=Path)
    parser.add_argument("output_path", type=Path)
    args = parser.parse_args()

    poses = {}
    with Pose(static_image_mode=True) as model:
        for path in sorted(args.photo_directory.iterdir()):
            image = cv2.cvtColor(cv2.imread(str(path)), cv2.COLOR_BGR2RGB)
            if detection := model.process(image).pose_landmarks:
                height, width = image.shape[:2]
                points = np.array(
                    [(point.x * width, point.y * height, point.visibility) for point in detection.landmark]
                )
                poses[path.stem] = [points[indices].mean(axis=0).round(2).tolist() for indices in LANDMARKS]
    args.output_path.write_text(json.dumps(poses))


if __name__ == "__main__":
    main()
