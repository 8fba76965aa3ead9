import numpy as np

from anatomykit.geometry.image import Image
from anatomykit.geometry.rigid import Rigid, rotations_by
from anatomykit.phantoms.head import head_slice
from anatomykit.registration.intensities import ScanPairing
from anatomykit.registration.scans import scan_of


def test_a_lagging_pose_is_given_up_unless_it_is_kept():
    scan = scan_of(Image(head_slice("T1", 2.0).voxels[0], np.diag([2.0, 2, 1])))
    body = scan.body
    wrong_and_right = Rigid.about(rotations_by(np.radians([[150.0], [0]])), body.centre, body.centre)

    def end(poses, kept):
        return ScanPairing(scan, scan).fine.climb(poses, 0.04 * body.radius, 14, kept=kept).poses[:1]

    alone = end(wrong_and_right[:1], kept=1)
    assert body.distances(alone, end(wrong_and_right, kept=1)) < 0.5
    assert body.distances(alone, end(wrong_and_right, kept=0)) > 5
