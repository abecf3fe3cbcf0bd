"""Prints the folder of the oldest supported Kubernetes' programs, and installs them if need be."""

from bursar._sandbox.programs import conda_program

VERSION = "1.29.4"

print(conda_program("kube-apiserver", f"kubernetes-server={VERSION}", f"kubernetes-client={VERSION}", "etcd").parent)
