# For `kubectl patch deployment`: mounts the Secret `vsphere`, with the keys server, username, password and ca.crt.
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
