apiVersion: v1
kind: Pod
metadata:
  creationTimestamp: null
  name: etcd
  namespace: kube-system
  labels:
    component: etcd
    example.com/tier: control-plane
  annotations:
    example.com/endpoint: https://192.0.2.10:2379
spec:
  hostNetwork: true
  priority: 2000001000
  priorityClassName: system-node-critical
  securityContext:
    seccompProfile:
      type: RuntimeDefault
  containers:
  - name: etcd
    image: localhost/absent:1
    imagePullPolicy: Never
    command:
    - etcd
    - --data-dir=/var/lib/etcd
    - |
      one line
      and another
    env:
    - name: LEVEL
      value: "2"
    - name: NODE
      valueFrom:
        fieldRef:
          fieldPath: spec.nodeName
    ports:
    - name: probe-port
      containerPort: 2381
      protocol: TCP
    livenessProbe:
      failureThreshold: 8
      httpGet:
        host: 127.0.0.1
        path: /livez
        port: probe-port
        scheme: HTTP
      periodSeconds: 10
    resources:
      requests:
        cpu: 100m
        memory: 100Mi
      limits:
        memory: 1Gi
    volumeMounts:
    - mountPath: /var/lib/etcd
      name: data
      readOnly: false
  volumes:
  - name: data
    hostPath:
      path: /srv/absent
      type: Directory
status: {}
