# docker compose --file docker/compose.yaml up --detach
name: descentd

services:
  descentd:
    image: descentd:0.2.0
    build:
      context: ..
      dockerfile: docker/Dockerfile
    restart: unless-stopped
    ports:
      - "127.0.0.1:8470:8470"
    environment:
      # Without one, the daemon makes a token and keeps it in /data/token.
      DESCENTD_TOKEN: ${DESCENTD_TOKEN:-}
    volumes:
      - data:/data
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    cpus: ${DESCENTD_CPUS:-2}
    mem_limit: ${DESCENTD_MEMORY:-2g}

volumes:
  data:
