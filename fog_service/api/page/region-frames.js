// A counting region's frames on the node: getting one, teaching its marks, and taking them back.

import { api, request } from "../shared/api.js";
import { el, notice } from "../shared/view.js";
import { pathOf, regionPath } from "./camera-actions.js";
import { sidesOf } from "./marks.js";
import { learn, newRound, verdict } from "./rounds.js";

export class RegionFrames {
  // `camera` is a name.
  constructor(camera, region) {
    this.camera = camera;
    this.region = region;
    this.path = regionPath({ name: camera }, region);
  }

  // The region's own classes.
  async classes() {
    const row = (await api("cameras")).find((each) => each.name === this.camera)?.regions[this.region];
    return [...new Set([...(row?.classes ?? []), ...Object.keys(row?.lessons ?? {})])];
  }

  marked() {
    return api(`${this.path}/frames`);
  }

  // The id of the camera's latest frame.
  async latest() {
    return (await request(`${pathOf(this.camera)}/picture?side=16`)).headers.get("Frame-Id");
  }

  upload(file) {
    return api(`${this.path}/frames`, { method: "POST", body: file });
  }

  // Its marks, or else the node's proposals.
  things(id) {
    return api(`${this.path}/frames/${id}`);
  }

  async picture(id) {
    return createImageBitmap(await (await request(`${this.path}/frames/${id}/picture`)).blob());
  }

  teach(id, marks) {
    const things = marks.map(({ label, box }) => ({ label, box }));
    return api(`${this.path}/teach?round=${newRound()}`, { method: "POST", json: { frame: id, things } });
  }

  takeBack(id) {
    return api(`${this.path}/frames/${id}?round=${newRound()}`, { method: "DELETE" });
  }

  // The node holds an unmarked frame only for a while, and marking a crowd may take longer.
  // Gives an id under which the node has this picture now.
  async restore({ frame, box }, image) {
    if (await this.picture(frame).catch(() => null)) return frame;
    const [width, height] = [image.width, image.height].map((side, axis) => Math.round(side / sidesOf(box)[axis]));
    const whole = el("canvas", { width, height });
    whole.getContext("2d").drawImage(image, Math.round(box[0] * width), Math.round(box[1] * height));
    const sent = await this.upload(await new Promise((resolve) => whole.toBlob(resolve, "image/jpeg", 0.95)));
    if (`${sent.box}` !== `${box}`) throw new Error("The region has moved since this frame. Mark a new one.");
    return sent.frame;
  }
}

// Has a change of marks learned. Gives what there is to say of that, which is `done` if all went well.
export async function learnMarks(sent, done) {
  const round = await learn(sent.round, () => {});
  return round.state === "learned" ? [notice("good", done), ...round.warnings.map((text) => notice("warn", text))] : verdict(sent, round);
}
