const button = document.getElementById("passkeyButton");
const failure = document.getElementById("passkeyError");
const decode = (text) => Uint8Array.from(atob(text.replaceAll("-", "+").replaceAll("_", "/")), (c) => c.charCodeAt(0));
const encode = (bytes) => btoa(String.fromCharCode(...new Uint8Array(bytes))).replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");

button.hidden = !window.PublicKeyCredential;
button.addEventListener("click", async () => {
  const publicKey = JSON.parse(button.dataset.options);
  publicKey.challenge = decode(publicKey.challenge);
  if (publicKey.user) publicKey.user.id = decode(publicKey.user.id);
  for (const known of publicKey.allowCredentials ?? publicKey.excludeCredentials ?? []) known.id = decode(known.id);
  try {
    const credential = await navigator.credentials[publicKey.user ? "create" : "get"]({ publicKey });
    const response = { transports: credential.response.getTransports?.() };
    for (const name of ["clientDataJSON", "attestationObject", "authenticatorData", "signature", "userHandle"]) {
      if (credential.response[name]) response[name] = encode(credential.response[name]);
    }
    button.form.Passkey.value = JSON.stringify({ id: credential.id, rawId: credential.id, type: credential.type, response });
    button.form.submit();
  } catch (error) {
    failure.textContent = error.name === "InvalidStateError" ? "This device already has a passkey for you." : "No passkey was used. Try again, or use a code.";
    failure.hidden = false;
  }
});
