// oidc-provider with its own sign-in pages. Its people are in people.json, which it reads each time.
const { readFileSync } = require("node:fs");
const { pathToFileURL } = require("node:url");

import(pathToFileURL(require.resolve("oidc-provider"))).then(({ default: Provider }) => {
  const provider = new Provider("http://@AT@", {
    clients: [{
      client_id: "hansa", client_secret: "Correct-horse-1", grant_types: ["authorization_code", "refresh_token"],
      redirect_uris: ["@HANSA@/adfs/ls/oidc/op"], post_logout_redirect_uris: ["@HANSA@/adfs/ls/oidc/op"],
      backchannel_logout_uri: "@HANSA@/adfs/ls/oidc/op/logout",
    }],
    claims: { email: ["email"], profile: ["name"], groups: ["groups"] },
    findAccount(_, accountId) {
      const person = JSON.parse(readFileSync("people.json"))[accountId];
      return person && { accountId, claims: () => ({ sub: accountId, ...person }) };
    },
    rotateRefreshToken: true,
    features: { backchannelLogout: { enabled: true } },
    fetch: (url, { dispatcher, ...options }) => fetch(url, options), // its own keeps away from loopback, where Hansa is
  });
  provider.listen(new URL(provider.issuer).port, "127.0.0.1");
});
