// oidc-provider with its own sign-in pages. Its people are in people.json, which it reads each time.
const { readFileSync } = require("node:fs");
const { pathToFileURL } = require("node:url");

import(pathToFileURL(require.resolve("oidc-provider"))).then(({ default: Provider }) => {
  const provider = new Provider("http://@AT@", {
    clients: [{
      client_id: "hansa", client_secret: "Correct-horse-1", grant_types: ["authorization_code", "refresh_token"],
      redirect_uris: ["@HANSA@/adfs/ls/oidc/op"],
    }],
    claims: { email: ["email"], profile: ["name"], groups: ["groups"] },
    findAccount(_, accountId) {
      const person = JSON.parse(readFileSync("people.json"))[accountId];
      return person && { accountId, claims: () => ({ sub: accountId, ...person }) };
    },
    rotateRefreshToken: true,
  });
  provider.listen(new URL(provider.issuer).port, "127.0.0.1");
});
