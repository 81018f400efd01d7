ARG BASE
FROM ${BASE}
COPY . /app
USER 65534
CMD ["python3", "-u", "/app/server.py"]
