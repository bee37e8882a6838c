// The same package and its types, through require().
import larder = require("larder");
import keyv = require("larder/keyv");

const store = new keyv.KeyvLarder(new larder.Client({ timeout: 30_000 }));
store.client.getStringAsync("k").then((text: string | undefined) => console.log(text));
