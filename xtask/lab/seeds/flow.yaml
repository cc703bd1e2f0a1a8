apiVersion: v1
kind: Pod
metadata: {name: web, labels: &labels {app: web}, annotations: {<<: *labels, note: 'it''s "quoted"'}}
spec:
  restartPolicy: OnFailure
  dnsPolicy: Default
  hostname: web
  terminationGracePeriodSeconds: 1
  hostAliases: [{ip: 192.0.2.1, hostnames: [db.example.com]}]
  tolerations: [{key: example.com/busy, operator: Exists, effect: NoExecute, tolerationSeconds: 60}]
  initContainers: [{name: setup, image: "localhost/absent:1", args: [cat, -, "a\tb"]}]
  containers:
  - name: web
    image: localhost/absent:1 # not there
    args: [--listen, "0.0.0.0:80",
      --url=http://example.com/a]
    securityContext: {runAsUser: 1000, privileged: false, capabilities: {drop: [ALL]}}
    readinessProbe: {tcpSocket: {port: 80}, timeoutSeconds: 2}
    startupProbe: {exec: {command: ["true"]}, successThreshold: 1}
    lifecycle: {preStop: {httpGet: {port: 80, path: /stop}}}
    volumeMounts: [{name: cache, mountPath: /cache, subPath: web}]
  volumes: [{name: cache, emptyDir: {medium: Memory, sizeLimit: 64Mi}}]
