// For admins: the queue, the devices and the users.

import { activityPanel } from "../admin/activity.js";
import { usersPanel } from "../admin/users.js";
import { card, pageHeader } from "../widgets/layout.js";

export async function adminPage({ signal }) {
  const [activity, users] = await Promise.all([activityPanel(signal), usersPanel(signal)]);
  return [pageHeader("Server", [`Julei ${activity.version}`]), activity.element, card("Users", users)];
}
