import { csrf } from "./console.js";

SwaggerUIBundle({
  url: "/openapi.json",
  dom_id: "#api",
  validatorUrl: null,
  defaultModelsExpandDepth: 0,
  requestInterceptor: (request) => (Object.assign(request.headers, csrf), request),
});
