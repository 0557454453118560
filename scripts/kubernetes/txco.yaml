# One txco node, with its store on a volume. A second replica would have a store of its own:
# for more, give each the same TXCO_STORE and TXCO_SECRET_KEY_FILE (docs/fleet.md).
apiVersion: v1
kind: ConfigMap
metadata:
  name: txco-rules
data:
  shop.txcl: |
    SCOPE 100
    RULE echo
      WHEN @tcp.phase == "line"
      EMIT .heard = @client.text
---
apiVersion: v1
kind: Service
metadata:
  name: txco
spec:
  type: LoadBalancer
  externalTrafficPolicy: Local # so that rules and limits see each client's own address
  selector: {app: txco}
  ports:
    - {name: tcp, port: 5050, targetPort: tcp}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: txco
spec:
  serviceName: txco
  replicas: 1
  selector:
    matchLabels: {app: txco}
  template:
    metadata:
      labels: {app: txco}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # their variables would begin with TXCO_, as settings do
      terminationGracePeriodSeconds: 40 # over preStop's wait and --tcp-drain-timeout together
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: txco
          image: registry.example.com/txco:v1.2.0 # yours, built from the Dockerfile
          args:
            - serve
            - --rules=/etc/txco/rules
            - --tcp-listen-addrs=:5050
            - --ingress-listeners=default=shop/_tcp
            - --metrics-addr=:9150
          ports:
            - {name: tcp, containerPort: 5050}
            - {name: metrics, containerPort: 9150}
          startupProbe: # the port opens only once the store is loaded
            httpGet: {path: /livez, port: metrics}
            periodSeconds: 2
            failureThreshold: 300
          livenessProbe:
            httpGet: {path: /livez, port: metrics}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
          lifecycle:
            preStop:
              exec:
                command: [txco, drain, --wait, 20s]
          resources:
            requests: {cpu: 100m, memory: 512Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/txco}
            - {name: rules, mountPath: /etc/txco/rules/OPS/shop/_tcp, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: rules
          configMap: {name: txco-rules}
        - name: tmp
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
