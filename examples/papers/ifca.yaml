# IFCA: equal IID devices of 100 images. Read them with transform=Rotation(groups=4), and the four blocks of devices
# see their images turned by 0, 90, 180 and 270 degrees.
# Ours differs: each image is on one device. The paper gives every block all the images, for four times the devices.
source: ../data/fashion-mnist/train.parquet
dest: ../lake/ifca
label: label
scheme: {kind: iid, devices: 600}
