apiVersion: v1
kind: Pod
metadata: {name: web}
spec:
  containers:
  - name: web
    image: web:1
    env:
    - name: NODE
      valueFrom:
        fildRef:
          fieldPath: spec.nodeName
