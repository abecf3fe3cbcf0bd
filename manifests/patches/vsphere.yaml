# For kustomize or `kubectl patch deployment`: mounts the Secret `vsphere` (server, username, password and ca.crt).
apiVersion: apps/v1
kind: Deployment
metadata: {name: bursar, namespace: bursar-system}
spec:
  template:
    spec:
      containers:
        - name: bursar
          env:
            - {name: BURSAR_VSPHERE_SECRET_DIR, value: /etc/bursar/vsphere}
          volumeMounts:
            - {name: vsphere, mountPath: /etc/bursar/vsphere, readOnly: true}
      volumes:
        - name: vsphere
          secret: {secretName: vsphere}
