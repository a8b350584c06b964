# spinecad on PostgreSQL, with Orthanc as its PACS:
#
#   POSTGRES_PASSWORD=... ORTHANC_PASSWORD=... docker compose -f deploy/compose.yaml up --build
#
# Log in at http://localhost:8042 as "admin", upload a CT and send it to the modality "spinecad".
name: spinecad

services:
  spinecad:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    environment:
      SPINECAD_CONFIG: /etc/spinecad/spinecad.toml
      PGPASSWORD: ${POSTGRES_PASSWORD:?choose a password for PostgreSQL}
      XDG_CACHE_HOME: /tmp/cache
      MPLCONFIGDIR: /tmp/cache
    volumes:
      - ./compose.toml:/etc/spinecad/spinecad.toml:ro
      - spinecad:/data
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    init: true
    stop_grace_period: 45s
    restart: unless-stopped
    depends_on: [postgresql, orthanc]

  postgresql:
    image: postgres:17
    environment:
      POSTGRES_USER: spinecad
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password for PostgreSQL}
    volumes:
      - postgresql:/var/lib/postgresql/data
    restart: unless-stopped

  orthanc:
    image: orthancteam/orthanc:25.4.0
    environment:
      ORTHANC__DICOM_AET: ORTHANC
      ORTHANC__DICOM_MODALITIES: '{"spinecad": ["SPINECAD", "spinecad", 11112]}'
      ORTHANC__AUTHENTICATION_ENABLED: "true"
      ORTHANC__REGISTERED_USERS: '{"admin": "${ORTHANC_PASSWORD:?choose a password for Orthanc}"}'
      # Without this, Nagle's algorithm can stall each image that Orthanc sends or takes.
      TCP_NODELAY: "1"
    ports:
      - 127.0.0.1:8042:8042
      - 127.0.0.1:4242:4242
    volumes:
      - orthanc:/var/lib/orthanc/db
    restart: unless-stopped

volumes:
  spinecad:
  postgresql:
  orthanc:
