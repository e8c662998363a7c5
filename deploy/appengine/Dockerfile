# Name your own copy of the image that deploy/Containerfile builds.
FROM hansa
# App Engine mounts no secrets, so whoever can read the project's images can read the master key.
COPY --chown=10001 . /hansa/
