// Starts Swagger UI, a React application, on the description beside this file.
SwaggerUIBundle({ url: "pumps.json", dom_id: "#swagger-ui", validatorUrl: null });
