apiVersion: v1
kind: PersistentVolume
metadata: {name: gadgets}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  nfs: {server: localhost, path: /}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec:
  volumeName: gadgets
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 1Gi}}
