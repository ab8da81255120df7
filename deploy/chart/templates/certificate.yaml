{{- with .Values.ca.issuerRef }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "lameduck.metadata" (list $ "ca") | nindent 2 }}
spec:
  isCA: true
  commonName: lameduck
  secretName: {{ include "lameduck.caSecret" $ | quote }}
  duration: 8760h
  privateKey: {algorithm: ECDSA, size: 256}
  issuerRef: {{ toJson . }}
{{- end }}
