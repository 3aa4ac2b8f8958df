apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: descentd
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 10Gi
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: descentd
spec:
  # The database has one writer, so the old pod stops before the new one starts.
  replicas: 1
  strategy:
    type: Recreate
  selector:
    matchLabels:
      app: descentd
  template:
    metadata:
      labels:
        app: descentd
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: descentd
          image: descentd:0.2.0
          ports:
            - name: http
              containerPort: 8470
          env:
            - name: DESCENTD_TOKEN
              valueFrom:
                secretKeyRef:
                  name: descentd
                  key: token
          # The daemon sizes its workers and its memory budget from the limits.
          resources:
            requests: {cpu: "2", memory: 2Gi}
            limits: {cpu: "2", memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 1800 # an hour, for the first start after an upgrade
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          volumeMounts:
            - name: data
              mountPath: /data
      volumes:
        - name: data
          persistentVolumeClaim:
            claimName: descentd
---
apiVersion: v1
kind: Service
metadata:
  name: descentd
spec:
  selector:
    app: descentd
  ports:
    - name: http
      port: 8470
      targetPort: http
